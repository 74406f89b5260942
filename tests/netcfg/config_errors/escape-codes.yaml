data: mnist
layers: ["\e[2J[bold]linear"]
