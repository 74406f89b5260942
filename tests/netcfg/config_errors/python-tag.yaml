data: mnist
layers: !!python/object/apply:os.getcwd []
#~ error: YAML tags have no meaning in a config
