from pz_core.cli import main

main(prog_name="pz")
