from drasi_workflows.cli import main

main()
