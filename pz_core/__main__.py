from pz_core.cli.app import program

program()
