"""`mdf info`."""

import mdf
from mdf.cli.options import Json, StudyArgument, print_json


def info(study: StudyArgument, as_json: Json = False) -> None:
    """Show what a study holds."""
    facts = mdf.info(study)
    if as_json:
        print_json(facts)
        return
    print(f"Study         {facts['study']}")
    print(f"Participants  {len(facts['participants']):,}")
    print(f"Time zone     {facts['timezone'] or 'not given'}")
    print(
        "Lines read    " + ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in facts["lines"].items())
    )
    width = max(map(len, ["table", *facts["tables"]]))
    print(f"\n{'table':<{width}} {'rows':>12} {'participants':>13}  first and last day (UTC)")
    for name, table in facts["tables"].items():
        span = f"{table['first'][:10]} to {table['last'][:10]}" if table["first"] else ""
        print(f"{name:<{width}} {table['rows']:>12,} {table['participants'] or '':>13}  {span}".rstrip())
    if facts["out_of_date"]:
        print(f"\nRebuilt when mdf next reads them: {', '.join(facts['out_of_date'])}")
