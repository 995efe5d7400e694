from fasttree.cli.app import app

app(prog_name="fasttree")
