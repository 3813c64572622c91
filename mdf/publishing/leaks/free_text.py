"""Recognising free text in a survey's answers, as opposed to the fixed choices that it offered."""

import polars as pl

# The words of English rating scales and of other fixed choices. They say nothing of who gave the answer.
SCALE_WORDS = """
    a about above absolutely afternoon agree all almost alone always am amount an and angry annually answer
    anxious any applicable at average bad baseline below best better binary bit bored both but calm can cannot
    certain certainly characteristic comfortable completed completely confident considerably constantly
    control daily day days deal declined definitely depressed did difficult disagree dissatisfied do does don
    down during each easy else energetic enough equal evening ever every excellent excited extreme extremely
    fair fairly false felt female few follow for frequent frequently fri friday from good great half happy
    hard hardly have high highly home hour hours i important in indoors is it just know large last least less
    like likely little lonely long lot low male man many maybe me medium mid midday mild mildly min minimal
    minute minutes missed missing moderate moderately mon monday month monthly more morning most mostly much
    n na nearly negative neither nervous neutral never night no non none noon nor normal not nothing
    occasionally of off often ok okay on once one or other others out outdoors over partly past per pleasant
    pm poor poorly positive possibly post pre prefer pretty probably quite rarely rather really refused
    regularly relaxed restless sad same sat satisfied saturday say school seldom several severe severely
    short skipped slight slightly small some sometimes somewhat stressed strong strongly sun sunday sure t
    tense terrible than the three thu thursday time times tired to too totally treatment true tue tuesday
    twice two uncertain uncomfortable undecided under unhappy unimportant unknown unlikely unpleasant
    unsatisfied unsure untrue up usually very wed wednesday week weekday weekend weekly well with woman work
    worse worst year yearly years yes
""".split()  # noqa: SIM905
LONGEST_ANSWER = 10  # words
_WORD = r"[\p{L}\p{M}]+|\d{4,}"  # shorter numbers are amounts
_AMOUNT = r"^\d{1,3}([.,]\d+)? ?\p{Ll}+$"
_NUMBER_OR_LETTER = r"^([-+]?\d+([.,]\d+)?|\p{L}\d{0,2})$"


def free_text(held: pl.DataFrame, fewest: int) -> pl.DataFrame:
    """The rare free text among the (column, value, holder) of one table, as (column, value).

    A value is an answer if `fewest` people gave it, in any column. A rarer one is an answer if it is an
    amount, or is made of the words of rating scales and of the table's common answers.
    """
    text = pl.col("value").str.strip_chars()
    words = text.str.to_lowercase().str.extract_all(_WORD)
    values = held.group_by("value").agg(holders=pl.col("holder").n_unique())
    common = values.filter(pl.col("holders") >= fewest).select(words.alias("word")).explode("word")
    known = pl.concat([common["word"].drop_nulls(), pl.Series(SCALE_WORDS)]).unique()
    is_worded = words.list.eval(pl.element().is_in(known.implode())).list.all()
    is_answer = (is_worded & (words.list.len() <= LONGEST_ANSWER)) | text.str.contains(
        f"{_AMOUNT}|{_NUMBER_OR_LETTER}"
    )
    rare = values.filter(pl.col("holders") < fewest).filter(~is_answer)
    return held.join(rare, on="value", how="semi").select("column", "value").unique()
