import numpy as np

from nav_rl_ros.perception.view_index import ViewIndex


def test_matches_target_rejects_similar_view():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(20, 256)).astype(np.float32)
    views[1] = views[0] + 0.3 * views[1]
    view_index, queries = ViewIndex(views), views + 0.05 * rng.normal(size=views.shape).astype(np.float32)
    for _ in range(2):  # the second iteration hits the cache
        assert [view_index.find_nearest(view) for view in queries] == list(range(20))
        assert [view_index.matches_target(view, views[0]) for view in queries[:3]] == [True, False, False]


def test_snap_to_nearest_replaces_noisy_query_and_keeps_ambiguous_query():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(20, 256)).astype(np.float16)
    view_index, noise = ViewIndex(views), rng.normal(size=256).astype(np.float32)
    assert np.array_equal(view_index.snap_to_nearest(views[3] + 0.5 * noise), views[3])
    for unknown in (views[3] + views[4] + 0.1 * noise, views[3] + 3 * noise):
        assert np.array_equal(view_index.snap_to_nearest(unknown), unknown)


def test_matches_target_separates_near_duplicates_under_feature_offset():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(20, 256)).astype(np.float32)
    views[1] = views[0] + 0.05 * views[1]
    view_index, queries = ViewIndex(views), views + 0.2 * rng.normal(size=256).astype(np.float32)
    assert [view_index.matches_target(view, queries[0]) for view in queries[:2]] == [True, False]
