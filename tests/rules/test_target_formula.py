import numpy as np
import pandas as pd
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit

ROW_COUNT = 1000
EXPECTED_ALARMS = [("target-formula", "leak", "p", "q")]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def audit_columns(**columns):
    return run_audit(make_clean_table(ROW_COUNT).assign(**columns))


def get_evidence(report):
    (finding,) = (finding for finding in report.findings if finding.rule == "target-formula")
    return finding.evidence


def draw_amounts(rng, scale=9):
    return rng.gamma(2, scale, ROW_COUNT).round(2)


def draw_dates(rng):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(600, size=ROW_COUNT), "D")


@pytest.mark.parametrize(
    ("expression", "expected_formula"),
    [
        ("p + q", "`y` = `p` + `q`"),
        ("p - 2.5 * q", "`y` = `p` - 2.5 * `q`"),
        ("p * q", "`y` = `p` * `q`"),
        ("1000 * p / q**2", "`y` = 1000 * `p` / `q`^2"),
        ("1000 * p / (p + q)", "`y` = 1000 * `p` / (`p` + `q`)"),
        ("p * q + r", "`y` = `r` + `p` * `q`"),
    ],
)
def test_reports_rounded_formula_and_passes_noisy_one(rng, expression, expected_formula):
    terms = pd.DataFrame({name: draw_amounts(rng) + 20 for name in "pqr"})
    y = terms.eval(expression)
    report = audit_columns(**terms, y=y.round(2))
    assert [alarm[:2] for alarm in get_alarms(report)] == [("target-formula", "leak")]
    assert get_evidence(report)["formula"] == expected_formula
    noisy_report = audit_columns(**terms, y=(y + rng.normal(0, 0.15 * y.std(), ROW_COUNT)).round(2))
    assert "target-formula" not in [alarm[0] for alarm in get_alarms(noisy_report)]


def test_reports_sum_whose_terms_are_uninformative_alone(rng):
    y, p = make_clean_table(numbers=True).y, rng.normal(0, 100, ROW_COUNT).round(2)
    assert get_alarms(audit_columns(y=y, p=p, q=y - p)) == EXPECTED_ALARMS


def test_reports_sum_of_coarsely_rounded_terms(rng):
    parts = rng.lognormal(-3, 1.5, (4, ROW_COUNT))
    report = audit_columns(**dict(zip("pqrs", parts.round(2), strict=True)), y=parts.sum(axis=0).round(2))
    assert get_alarms(report) == [("target-formula", "leak", "p", "q", "r", "s")]


def test_reports_sum_with_unrecorded_fee_as_suspect(rng):
    p, q = draw_amounts(rng), draw_amounts(rng, 1)
    report = audit_columns(p=p, q=q, y=p + q + rng.choice([0.8, 1.3, 3.3], ROW_COUNT))
    assert get_alarms(report) == [("target-formula", "suspect", "p", "q")]


def test_reports_fee_at_one_of_several_rates_as_suspect(rng):
    y = make_clean_table(numbers=True).y
    report = audit_columns(y=y, p=(y * rng.choice([0.02, 0.025, 0.03], ROW_COUNT)).round(5))
    assert get_alarms(report) == [("target-formula", "suspect", "p")]


def test_reports_price_less_discount(rng):
    p, q = draw_amounts(rng, 30), rng.choice([0, 0.1, 0.15, 0.2, 0.4], ROW_COUNT)
    assert get_evidence(audit_columns(p=p, q=q, y=(p * (1 - q)).round(2)))["formula"] == "`y` = `p` * (1 - `q`)"


def test_reports_sum_among_hundreds_of_columns(rng):
    table = pd.DataFrame(rng.normal(size=(600, 300))).add_prefix("x")
    y, p = rng.normal(size=600).round(3), rng.normal(0, 5, 600)
    assert get_alarms(run_audit(table.assign(y=y, p=p, q=y - p))) == EXPECTED_ALARMS


def test_reports_sum_of_small_count_read_as_classes(rng):
    y, p = rng.poisson(2, ROW_COUNT).clip(max=6), rng.normal(0, 9, ROW_COUNT).round(2)
    table = make_clean_table().assign(p=p, q=y - p, y=y)
    assert get_alarms(run_audit(table, task="multiclass")) == EXPECTED_ALARMS


def test_names_term_in_another_unit(rng):
    y, p = make_clean_table(numbers=True).y, rng.normal(0, 100, ROW_COUNT)
    assert get_alarms(audit_columns(y=y, p=p, q=y - p, r=p * 3.412)) == [("target-formula", "leak", "p", "q", "r")]


def test_omits_available_term(rng):
    table, rate = make_clean_table(numbers=True), rng.lognormal(size=ROW_COUNT)
    report = run_audit(table.assign(p=rate, q=table.y / rate), available="p")
    assert get_alarms(report) == [("target-formula", "leak", "q")]


def test_drops_only_outcome_term(rng):
    y, lent = make_clean_table().y, rng.integers(2, 40, ROW_COUNT) * 500.0
    repaid = (lent * np.where(y, rng.uniform(0, 0.9, ROW_COUNT), 1)).round(2)
    report = audit_columns(lent=lent, repaid=repaid)
    assert get_evidence(report)["outcome_terms"] == ["repaid"]
    assert "repaid" in report.repair
    assert "lent" not in report.repair


def test_reports_days_between_dates(rng):
    start, duration = draw_dates(rng), pd.to_timedelta(rng.gamma(2, 4, ROW_COUNT), "D").floor("h")
    report = run_audit(make_clean_table().assign(p=start, q=start + duration, y=duration.days), task="regression")
    assert get_alarms(report) == EXPECTED_ALARMS
    assert "days(`q`)" in get_evidence(report)["formula"]


def test_reports_approximate_difference_as_suspect(rng):
    p, y = rng.normal(0, 100, ROW_COUNT), rng.normal(0, 10, ROW_COUNT)
    report = audit_columns(y=y, p=p, q=p + y + rng.normal(0, 0.5, ROW_COUNT))
    assert get_alarms(report) == [("target-formula", "suspect", "p", "q")]


@pytest.mark.parametrize("is_leaky", [True, False])
@pytest.mark.parametrize("layout", ["date", "month number", "month name"])
def test_reports_order_of_dates_only_if_label_sets_it(rng, layout, is_leaky):
    due, y = draw_dates(rng), make_clean_table(seed=0 if is_leaky else 5).y
    q = due + pd.to_timedelta(rng.geometric(0.2, ROW_COUNT) * np.where(y, 1, -1), "D")
    month = due.month if layout == "month number" else due.month_name()
    columns = {"p": due} if layout == "date" else {"year": due.year, "month": month, "day": due.day}
    expected_alarms = EXPECTED_ALARMS if layout == "date" else [("target-formula", "leak", "q")]
    assert get_alarms(audit_columns(**columns, q=q)) == (expected_alarms if is_leaky else [])


def test_reports_disjunction_of_flags(rng):
    p, q = rng.random((2, ROW_COUNT)) < 0.08
    assert get_alarms(audit_columns(p=p, q=q, y=p | q)) == EXPECTED_ALARMS


def test_reports_equality_of_categories(rng):
    booked, rooms = rng.integers(6, size=ROW_COUNT), np.array(list("ABCDEF"))
    assigned = (booked + make_clean_table().y * rng.integers(1, 6, ROW_COUNT)) % 6
    report = audit_columns(p=rooms[booked], q=rooms[assigned])
    assert get_alarms(report) == EXPECTED_ALARMS
    assert get_evidence(report)["formula"] == "`y` is 0 where `p` equals `q`"


@pytest.mark.parametrize("condition", ["p > q", "p + q > 8"])
def test_reports_condition_on_small_counts(rng, condition):
    terms = pd.DataFrame(rng.integers(1, 8, (ROW_COUNT, 2)), columns=["p", "q"])
    assert get_alarms(audit_columns(**terms, y=terms.eval(condition))) == EXPECTED_ALARMS


def test_reports_noisy_sign_of_difference_as_suspect(rng):
    p, change = rng.normal(100, 20, ROW_COUNT), rng.normal(size=ROW_COUNT)
    report = audit_columns(p=p, q=p + change + rng.normal(0, 0.2, ROW_COUNT), y=change > 0)
    assert get_alarms(report) == [("target-formula", "suspect", "p", "q")]


def test_reports_bands_of_ratio(rng):
    p, q = rng.uniform(45, 150, ROW_COUNT).round(1), rng.normal(1.7, 0.15, ROW_COUNT).round(2)
    y = np.array(list("ABCDE"))[np.digitize(p / q**2, [20, 25, 30, 40])]
    assert get_alarms(audit_columns(p=p, q=q, y=y)) == EXPECTED_ALARMS


def test_passes_separate_clusters(rng):
    y, size = make_clean_table().y, rng.normal(0, 10, ROW_COUNT)
    assert get_alarms(audit_columns(p=size, q=size + 8 * y + rng.normal(size=ROW_COUNT))) == []


def test_passes_two_causes_with_noise():
    table = make_clean_table()
    assert get_alarms(run_audit(table.assign(y=table.a + table.b + table.pop("c") / 2 > 0))) == []


def test_reports_product_of_float32_values_written_with_15_digits(rng):
    y, q = draw_amounts(rng, 900), rng.integers(500, 3000, ROW_COUNT)
    p = [float(f"{value:.15g}") for value in (y / q).round(2).astype(np.float32).tolist()]
    assert get_alarms(audit_columns(p=p, q=q, y=y)) == EXPECTED_ALARMS


def test_repair_does_not_split_by_outcome_date(rng):
    table, due = make_clean_table(), draw_dates(rng)
    closed = due + pd.to_timedelta(rng.geometric(0.2, ROW_COUNT) * np.where(table.y, -1, 1), "D")
    table = table.assign(year=due.year, month=due.month, day=due.day, closed=closed).sort_values("closed")
    repair = run_audit((table[:800], table[800:])).repair
    assert "drop=['closed']" in repair
    assert "time='closed'" not in repair


def test_reports_parts_of_total_with_unrecorded_remainder_as_suspect(rng):
    p, q, r = (rng.lognormal(6, 1, ROW_COUNT).round() for _ in range(3))
    y = p + q + r + rng.exponential(60, ROW_COUNT).round()
    assert get_alarms(audit_columns(p=p, q=q, r=r, y=y)) == [("target-formula", "suspect", "p", "q", "r")]


def test_missing_strings_are_not_equal(rng):
    y, codes = make_clean_table().y, pd.Series(rng.choice(list("ABC"), ROW_COUNT))
    report = audit_columns(p=codes.where(y == 1), q=codes.str.lower().where(rng.random(ROW_COUNT) < 0.03))
    assert get_alarms(report) == [("giveaway-feature", "suspect", "p")]
