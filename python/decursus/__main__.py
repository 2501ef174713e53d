from decursus.cli import main

main()
