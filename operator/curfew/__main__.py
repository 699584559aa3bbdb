from curfew.cli import main

main(prog_name="curfew")
