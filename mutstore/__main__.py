from mutstore.cli import main

main()
