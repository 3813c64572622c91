"""Sensor logs and what their silences mean: how each was logged, how long a row holds, when a phone was off.

| Module | Job |
|---|---|
| `styles` | The logging styles, and inferring one from a log's rows |
| `stated` | The styles that a study's sources stated |
| `silence` | The rules for how long a row holds and when a phone was off |
| `reading` | Reading tables onto the timeline, with each participant's phones told apart |
| `hindsight` | `Logs` applies the rules to whole logs, for descriptions |
| `causal` | `CausalLogs` applies them to earlier rows alone, for a model's inputs |
"""
