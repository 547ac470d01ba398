from nav_rl_ros.cli.main import main

main()
