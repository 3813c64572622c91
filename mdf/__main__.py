from mdf.cli import main

main()
