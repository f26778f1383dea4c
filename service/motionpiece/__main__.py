from motionpiece.cli import main

main()
