data: mnist
layers: !!python/object/apply:os.getcwd []
