"""A correlation network that estimates the pose of a goal image relative to a camera frame.

Its input is mostly the correlation of the two images' patches, with few appearance features, so it
generalizes to unseen scenes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nav_rl_ros.networks.feature_batch import FEATURE_SIZE, GRID_SIZE, PATCH_CENTERS, QUANTIZATION_SCALE
from nav_rl_ros.networks.pose_likelihood import (
    COMPONENT_COUNT,
    NEGATIVE_COMPONENT_COUNT,
    POSITIVE_COMPONENT_COUNT,
    PoseLikelihood,
)

DESCRIPTOR_SIZE, APPEARANCE_SIZE, PATCH_HIDDEN_SIZE, HIDDEN_SIZE = 64, 8, 40, 256
# In x, y and yaw: the output scale of the component centers, and their inverse widths at zero output.
CENTER_SCALES, BASE_INVERSE_WIDTHS = (1.0, 1.0, 0.5), (0.4, 0.4, 1.0)
OUTPUTS_PER_COMPONENT = 10  # 1 amplitude, 3 center coordinates, 3 scales and 3 shears
DEQUANTIZATION_SCALE = 8 / QUANTIZATION_SCALE
# Features per patch: its ray and scan depths, and its correspondence in the goal image.
GEOMETRY_SIZE, MATCH_SIZE = 8, 8 + APPEARANCE_SIZE


class RelativePoseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.descriptor_projection = nn.Linear(FEATURE_SIZE, DESCRIPTOR_SIZE + APPEARANCE_SIZE, bias=False)
        self.patch_bias = nn.Parameter(torch.zeros(GRID_SIZE * GRID_SIZE, DESCRIPTOR_SIZE + APPEARANCE_SIZE))
        self.log_inverse_temperatures = nn.Parameter(torch.tensor([12.0, 12.0]).log())
        self.match_projection = nn.Linear(GEOMETRY_SIZE + APPEARANCE_SIZE + MATCH_SIZE, PATCH_HIDDEN_SIZE)
        self.spatial_conv = nn.Conv2d(PATCH_HIDDEN_SIZE, PATCH_HIDDEN_SIZE, 3, padding=1)
        self.global_context = nn.Linear(PATCH_HIDDEN_SIZE, PATCH_HIDDEN_SIZE)
        self.flow_head = nn.Linear(PATCH_HIDDEN_SIZE, 3)
        self.refine_projection = nn.Linear(
            PATCH_HIDDEN_SIZE + GEOMETRY_SIZE + MATCH_SIZE, PATCH_HIDDEN_SIZE + 16
        )
        self.downsample = nn.Conv2d(PATCH_HIDDEN_SIZE + 16, 64, 2, stride=2)
        self.flatten_projection = nn.Sequential(
            nn.Linear(16 * GRID_SIZE * GRID_SIZE + 4, HIDDEN_SIZE), nn.LayerNorm(HIDDEN_SIZE), nn.SiLU()
        )
        self.residual_mlp = nn.Sequential(
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        )
        self.head = nn.Linear(HIDDEN_SIZE, 1 + OUTPUTS_PER_COMPONENT * COMPONENT_COUNT)
        self._initialize_head()

    def compute_descriptors(self, quantized_features: Tensor) -> Tensor:
        """Return (N, patches, DESCRIPTOR_SIZE + APPEARANCE_SIZE). A goal's are reused for all frames."""
        projected = (
            self.descriptor_projection(quantized_features.float()) * DEQUANTIZATION_SCALE + self.patch_bias
        )
        descriptors, appearance = projected.split([DESCRIPTOR_SIZE, APPEARANCE_SIZE], dim=2)
        return torch.cat([functional.normalize(descriptors, dim=2), appearance], dim=2)

    def forward(
        self,
        frame_features: Tensor,
        frame_fov_tangents: Tensor,
        scan_depths: Tensor,
        goal_features: Tensor,
        goal_fov_tangents: Tensor,
    ) -> PoseLikelihood:
        """`frame_features` and `goal_features` are outputs of `compute_descriptors`."""
        (frame_descriptors, frame_appearance), (goal_descriptors, goal_appearance) = (
            features.split([DESCRIPTOR_SIZE, APPEARANCE_SIZE], dim=2)
            for features in (frame_features, goal_features)
        )
        similarity = frame_descriptors @ goal_descriptors.transpose(1, 2)
        rays, goal_rays = _compute_patch_rays(frame_fov_tangents), _compute_patch_rays(goal_fov_tangents)
        geometry = torch.cat([rays, _compute_scan_features(rays, scan_depths)], dim=2)
        # Attention values for each goal patch: ray, squared ray, maximum similarity and appearance.
        goal_values = torch.cat(
            [goal_rays, goal_rays.square(), similarity.amax(dim=1)[..., None], goal_appearance], dim=2
        )
        inverse_temperatures = self.log_inverse_temperatures.exp()

        matches = _compute_match_features(similarity * inverse_temperatures[0], similarity, rays, goal_values)
        patches = functional.relu(
            self.match_projection(torch.cat([geometry, frame_appearance, matches], dim=2))
        )
        patches = (
            patches
            + self.global_context(patches.mean(dim=1, keepdim=True))
            + _to_patch_sequence(self.spatial_conv(_to_feature_map(patches)))
        )
        patches = functional.relu(patches)

        # Match again, with a Gaussian prior around the flow predicted from each patch's neighborhood.
        flow, precision = self.flow_head(patches).split([2, 1], dim=2)
        precision = 8 * functional.softplus(precision)
        prior_coefficients = torch.cat([2 * precision * (rays + flow / 2), -precision, -precision], dim=2)
        log_prior = prior_coefficients @ goal_values[..., :4].transpose(1, 2)
        matches = _compute_match_features(
            similarity * inverse_temperatures[1] + log_prior, similarity, rays, goal_values
        )
        patches = functional.relu(self.refine_projection(torch.cat([patches, geometry, matches], dim=2)))

        patches = functional.relu(_to_patch_sequence(self.downsample(_to_feature_map(patches))))
        hidden = self.flatten_projection(
            torch.cat([patches.flatten(1), frame_fov_tangents, goal_fov_tangents], dim=1)
        )
        return _decode_likelihood(self.head(functional.silu(hidden + self.residual_mlp(hidden))))

    def get_hidden_weights(self) -> list[Tensor]:
        """Return the weight matrices of the hidden layers, which use a separate optimizer."""
        layers = (
            self.match_projection,
            self.spatial_conv,
            self.global_context,
            self.refine_projection,
            self.downsample,
            self.flatten_projection,
            self.residual_mlp,
        )
        return [weight for layer in layers for weight in layer.parameters() if weight.dim() > 1]

    @torch.no_grad()
    def initialize_whitening(self, quantized_features: Tensor) -> None:
        """Initialize the descriptor projection with the PCA whitening of sampled `quantized_features`."""
        features = quantized_features.float() * DEQUANTIZATION_SCALE
        mean = features.mean(dim=0)
        variances, eigenvectors = torch.linalg.eigh((features - mean).flatten(0, 1).T.cov())
        basis = (eigenvectors / variances.clamp(min=1e-6) ** 0.25)[:, -DESCRIPTOR_SIZE:].T
        self.descriptor_projection.weight[:DESCRIPTOR_SIZE] = basis / basis.norm(dim=1).mean()
        self.patch_bias.copy_(-mean @ self.descriptor_projection.weight.T)

    @torch.no_grad()
    def _initialize_head(self) -> None:
        """Give the positive components distinct centers, and the negative components distinct scales."""
        self.head.weight *= 0.1
        self.head.bias.zero_()
        component_biases = self.head.bias[1:].view(-1, OUTPUTS_PER_COMPONENT)
        component_biases[:POSITIVE_COMPONENT_COUNT, 1:3] = torch.tensor(
            [[0, 0], [0.7, 0], [0, 0.7], [0, -0.7]]
        )
        component_biases[POSITIVE_COMPONENT_COUNT:, 4:7] = torch.linspace(-1, 0.5, NEGATIVE_COMPONENT_COUNT)[
            :, None
        ]


def _compute_patch_rays(half_fov_tangents: Tensor) -> Tensor:
    """Return (N, patches, 2) cylindrical coordinates (bearing, slope), in which yaw is a uniform shift."""
    u, v = (half_fov_tangents[:, :, None] * half_fov_tangents.new_tensor(PATCH_CENTERS)).unbind(dim=1)
    bearings = u.atan()[:, None].expand(-1, GRID_SIZE, -1)
    return torch.stack([bearings, v[..., None] * bearings.cos()], dim=3).flatten(1, 2)


def _compute_scan_features(rays: Tensor, scan_depths: Tensor) -> Tensor:
    """Return (N, patches, 6) features of the scan depths in each patch's column."""
    scan_depths = scan_depths.repeat(1, GRID_SIZE, 1)
    valid_mask = (scan_depths[..., :1] > 0).float()
    median_depths = scan_depths[..., 1:2] / 3
    return torch.cat([valid_mask, valid_mask * (scan_depths + 0.3).log(), median_depths * rays], dim=2)


def _compute_match_features(logits: Tensor, similarity: Tensor, rays: Tensor, goal_values: Tensor) -> Tensor:
    """Return (N, patches, MATCH_SIZE): each patch's soft match in the goal image, and its confidence."""
    attention = logits.softmax(dim=2)
    mean_rays, mean_squared_rays, max_similarity, appearance = (attention @ goal_values).split(
        [2, 2, 1, APPEARANCE_SIZE], dim=2
    )
    mean_similarity = (attention * similarity).sum(dim=2, keepdim=True)
    stds = (mean_squared_rays - mean_rays.square() + 1e-3).sqrt()
    flow = mean_rays - rays
    confidence = mean_similarity.square() / (stds.sum(dim=2, keepdim=True) + 0.1)
    return torch.cat(
        [
            3 * flow,
            4 * stds,
            4 * mean_similarity - 2,
            8 * (max_similarity - mean_similarity),
            3 * confidence * flow,
            appearance,
        ],
        dim=2,
    )


def _to_feature_map(patches: Tensor) -> Tensor:
    return patches.unflatten(1, (GRID_SIZE, GRID_SIZE)).permute(0, 3, 1, 2)


def _to_patch_sequence(feature_map: Tensor) -> Tensor:
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)


def _decode_likelihood(outputs: Tensor) -> PoseLikelihood:
    components = outputs[:, 1:].unflatten(1, (-1, OUTPUTS_PER_COMPONENT))
    amplitudes, centers, scales, shears = components.split([1, 3, 3, 3], dim=2)
    scales = outputs.new_tensor(BASE_INVERSE_WIDTHS) * (4 * (scales / 4).tanh()).exp()
    one, zero = torch.ones_like(amplitudes), torch.zeros_like(amplitudes)
    xy, yaw_x, yaw_y = (shears / 2).split(1, dim=2)
    unit_lower = torch.cat([one, zero, zero, xy, one, zero, yaw_x, yaw_y, one], dim=2).unflatten(2, (3, 3))
    whitening = scales[..., None] * unit_lower
    precision_factors = torch.cat(
        [whitening, -whitening @ (centers * outputs.new_tensor(CENTER_SCALES))[..., None]], dim=3
    )
    amplitudes = 2 * amplitudes[..., 0].clamp(-8, 8)
    background_log_ratios = outputs[:, :1].clamp(-12, 12)
    return PoseLikelihood(
        background_log_ratios,
        amplitudes[:, :POSITIVE_COMPONENT_COUNT],
        functional.softplus(amplitudes[:, POSITIVE_COMPONENT_COUNT:]),
        precision_factors,
    )
