"""YAML to frozen, typed specs; shape rules; diagnostics with source spans."""
