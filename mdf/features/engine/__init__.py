"""The computation behind every feature. It knows of no particular feature.

| Module | Job |
|---|---|
| `batches` | Splits the participants into batches, and works on several at once |
| `logs` | A batch's rows, with their local time |
| `stays` | Its fixes and stays, from `mdf.places` |
| `sensing` | When each of its sensors was working |
| `history` | The same, as it stood at the end of given windows |
| `segments` | Cuts each participant's time into days, nights and the like |
| `episodes` | Turns a log of changes into intervals |
| `aggregation` | Aggregates events and intervals by segment, and tells zeros from nulls |
"""
