import json

import pytest

from evalplan import EvalplanError
from evalplan.readers.votes import read_votes

HEADER = "model_a,model_b,winner"
RECORDS = [
    {"model_a": "x", "model_b": "y", "winner": winner}
    for winner in ["model_a", "model_a", "model_b", "tie"]
]


def read(tmp_path, text, name="votes.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_votes(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", f"{HEADER},count\nx,y,model_a,2\ny,x,model_a,1\nx,y,tie (bothbad),1\nx,y,tie,0"),
        (
            "v.csv",
            "\ufeffMy votes\r\n\r\nModel A;Model B;Winner\r\n"
            "x;y;A\r\nx;y;Model A\r\n;;\r\nx; y;b\r\nx;y;Tie",
        ),
        ("v.csv", "left,right,winner\nx,y,x\ny,x,x\nx,y,y\nx,y,draw"),
        ("v.csv", "model_a,model_b,wins_a,wins_b,ties,votes\nx,y,2,1,1,4"),
        (
            "v.csv",
            "id,model_a,model_b,winner_model_a,winner_model_b,winner_tie\n1,x,y,1,0,0\n2,y,x,0,1,0\n3,x,y,0,1,0\n4,x,y,0,0,1",
        ),
        ("v.json", json.dumps(RECORDS)),
        ("v.jsonl", "\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_every_shape_gives_the_same_votes(tmp_path, name, text):
    votes = read(tmp_path, text, name)
    wins = votes.per_model(votes.outcomes == 0, votes.outcomes == 1)
    assert (votes.models, wins.tolist(), votes.counts.sum()) == (["x", "y"], [2, 1], 4)


def test_counts_as_spreadsheets_and_r_write_them(tmp_path):
    text = f"{HEADER},count\nx,y,a,1\xa0203\nx,y,a,1e+05\nx,y,a,7.0"
    assert read(tmp_path, text).counts.tolist() == [1203, 100_000, 7]


def test_models_called_a_and_b_are_not_taken_for_sides(tmp_path):
    assert read(tmp_path, f"{HEADER}\nB,A,A\nA,C,C").outcomes.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\nx,y,model_a\nx,y,model_c", "row 3: the winner 'model_c' is not known"),
        (f"{HEADER}\nx,y,1", "row 2: the winner '1' is not known"),
        (f"{HEADER}\nA,B,A\nB,A,A", "row 3: .* a side or a model's name"),
        (f"{HEADER}\nx,y,tie\nx,y,", "row 3: winner is empty"),
        (f"{HEADER},count\nx,y,tie,1.000", "row 2: .* without separators"),
        (f"{HEADER},count\nx,y,tie,-1", "row 2: .* whole number"),
        (f"{HEADER},count\nx,y,tie,2\nx,y,a,", "row 3: .* whole number"),
        ("model_a,model_b,wins_a,wins_b,votes\nx,y,2,1,4", "not the sum"),
        ("model,item_id,score\nx,1,1", "needs a header row with `model_a`"),
        (HEADER, "has no votes"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(EvalplanError, match=message):
        read(tmp_path, text)


def test_votes_without_a_voter_are_not_one_cluster(tmp_path):
    votes = read(tmp_path, f"{HEADER},Judge\nx,y,a,u\nx,y,a,\nX,y,b,\nx,y,b,u")
    codes = votes.cluster_columns["Judge"].tolist()
    assert (len(set(codes)), codes[0]) == (3, codes[3])
    assert "'X' and 'x'" in votes.warnings[0]
    assert "empty in 2 rows" in votes.warnings[1]


def test_no_column_of_ties_is_dropped_in_silence(tmp_path):
    header = "model_a,model_b,wins_a,wins_b,ties,tie_bothbad,n_draws,tier"
    votes = read(tmp_path, f"{header}\nx,y,1,2,4,8,16,32")
    assert votes.counts.tolist() == [1, 2, 4, 8]
    (warning,) = votes.warnings
    assert "n_draws was not read" in warning


@pytest.mark.parametrize(
    ("columns", "rows", "unread"),
    [
        ("Anzahl", "x,y,a,90\nx,y,b,10", "Anzahl"),
        ("topic,Freq", "x,y,a,law,90\nx,y,a,art,10", "Freq"),
        ("wins_a,wins_b", "x,y,x,90,10\ny,x,x,2,3", "wins_a, wins_b"),
        ("turn,tokens", "x,y,a,1,90\nx,y,a,2,10", None),
        ("id,judge,flagged", "x,y,a,7,7,0\nx,y,b,8,8,1", None),
    ],
)
def test_no_column_of_counts_is_dropped_in_silence(tmp_path, columns, rows, unread):
    warnings = read(tmp_path, f"{HEADER},{columns}\n{rows}").warnings
    assert [f"and {unread} was not read" in each for each in warnings] == [True] * bool(unread)
