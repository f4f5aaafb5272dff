from socialexp.cli import main

main()
