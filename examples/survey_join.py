"""Import survey answers, and join each to the features of the 3 hours before it.

Usage: python examples/survey_join.py STUDY ANSWERS.csv OUT.parquet
ANSWERS.csv has the columns participant, time and stress.
"""

import sys

import mdf

study, answers, out = sys.argv[1:]
mdf.import_table("stress_survey", answers, study, privacy={"stress": "measure"})
rows = mdf.join_features(study, "stress_survey", window="3h", sensors="screen,location", min_coverage=0.5)
rows.write_parquet(out)
print(rows.select("participant", "time", "stress", "screen_minutes", "location_distance"))
