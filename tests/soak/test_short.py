from tests.soak.run import soak


def test_a_short_soak_with_faults_gives_no_wrong_answer_and_no_growth():
    assert soak("local", 400)
