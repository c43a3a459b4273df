from sparksummary.cli.main import main

main()
