data: mnist
layers: ["\e[2J[bold]linear"]
#~ error: unknown layer type `\x1b[2J[bold]linear`
