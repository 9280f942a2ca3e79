from homeiq_executor.cli import main

main()
