"""Mixed load on twenty apps while apps, clients and the config misbehave. docs/reliability.md says what it checks.

`app` is the program behind the door and `fleet` runs twenty of them. `clients` and `load` make the calls, `faults`
does the damage, `evidence` judges the replies, and `footprint` measures the door. The `test_` files are ordinary tests.
"""
