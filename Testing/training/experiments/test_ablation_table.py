import pytest

from mpunet_training.experiments.ablation_table import format_ablation_table


@pytest.fixture
def table(create_score):
    return format_ablation_table(
        {
            variant: [create_score(case=str(index), dice=step * index) for index in (1, 2, 3)]
            for variant, step in {"A": 0.1, "B": 0.2}.items()
        }
    )


def test_anova_matches_a_worked_example(table):
    assert "F = 2.40" in table  # between-group 0.06, within-group 0.025


def test_paired_t_test_matches_a_worked_example(table):
    assert "0.0742" in table  # t = 2 * sqrt(3), on two degrees of freedom
