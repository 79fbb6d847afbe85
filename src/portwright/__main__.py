from portwright.cli.main import main

main()
