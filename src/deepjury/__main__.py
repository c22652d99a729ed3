from deepjury.cli.app import main

main()
