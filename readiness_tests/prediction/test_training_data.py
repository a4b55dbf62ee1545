"""No ordinary ingest after the holdout began changes `train.parquet`.

Ids and users come from small sets, so later records repeat, contradict and supersede the training examples, their
events and their features. Days are numbers in September 2026.
"""

from random import Random

import pyarrow.parquet as pq
import pytest

from readiness_tests.support.task_project import CLICK, DURATION, TaskProject, make_request

OUTCOMES = {
    "duration": DURATION | {"ended": "done"},
    "label": {"value": "ms"},
    "label_event": CLICK | {"within": "9h"},
}


def generate_records(random, days, count):
    return [
        make_request(
            f"id-{random.randrange(30)}",
            random.choice(days),
            random.randrange(24),
            user=random.choice("abcd"),
            ms=random.randrange(4000),
            done=random.random() < 0.8,
            steps=[{"at_ms": random.randrange(600)} for _ in range(random.randrange(3))],
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(("seed", "outcome"), list(enumerate(OUTCOMES)))
@pytest.mark.extended_with("duration", "label_event")
def test_later_ingests_do_not_change_train_parquet(tmp_path, seed, outcome):
    random, project = Random(seed), TaskProject(tmp_path)
    project.write_contract(duplicates={"latest_by": {"arrival": True}} if seed % 2 else None)
    project.define_task(
        **{outcome: OUTCOMES[outcome]},
        decision_time={"offset": "300ms"},
        holdout_from="2026-09-03T06:00:00Z",
        features=[{"dataset": "clicks", "on": "user"}],
    )
    for day in (1, 2):
        for dataset in project.datasets:
            records = generate_records(random, [day], 8)
            unique_records = (record | {"id": f"id-{day * 8 + index}"} for index, record in enumerate(records))
            project.ingest(day, *unique_records, dataset=dataset)
    project.set_time(3, 6)
    project.assess(out=tmp_path / "out")
    expected = (tmp_path / "out/train.parquet").read_bytes()
    train = pq.read_table(tmp_path / "out/train.parquet")
    assert len(train) > 8 and train["clicks__ms"].null_count < len(train)

    for dataset in project.datasets:
        damage = [b"{damaged\n"] * random.randrange(2)
        project.ingest(random.randint(1, 3), *generate_records(random, [1, 2, 3, 4], 25), *damage, dataset=dataset)
    assessment = project.assess(out=tmp_path / "out")
    assert (tmp_path / "out/train.parquet").read_bytes() == expected
    assert assessment.left_out.late  # The later records do include earlier decisions.
