"""Random meters with gaps and lags, against sums that are made here from what was really used."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from homeiq_executor.home.coverage import Kind, Row, summarise
from homeiq_executor.home.periods import Question
from homeiq_executor.home.times import Clock, Range

HOUR, DAY = 3600, 86_400
ZONES = """UTC Europe/Berlin America/Santiago America/Havana Asia/Calcutta Asia/Kathmandu
Australia/Adelaide Pacific/Auckland America/St_Johns""".split()
PERIOD_OF = {
    "hour": lambda local: local.timestamp(),
    "day": lambda local: local.date(),
    "week": lambda local: local.date() - timedelta(local.weekday()),
    "month": lambda local: (local.year, local.month),
    "year": lambda local: local.year,
}


class Case:
    """One meter and one question."""

    def __init__(self, seed):
        draw = random.Random(seed)
        self.zone = ZoneInfo(draw.choice(ZONES))
        self.period = draw.choice(list(PERIOD_OF))
        self.solar = draw.random() < 0.4
        first = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp()) + draw.randrange(730) * DAY
        self.hours = range(first, first + 45 * DAY + draw.randrange(24) * HOUR, HOUR)
        self.used = {hour: self._usual(hour) * draw.uniform(0.9, 1.1) for hour in self.hours}
        self.unknown = set(self.hours[len(self.hours) - draw.choice([0, 0, 1, 5, 18, 48, 300]) :])
        self.caught_up = []
        for day in draw.sample([9, 17, 25], draw.randrange(4)):
            start = day * 24 + draw.randrange(24)
            gap = self.hours[start : start + draw.choice([1, 2, 7, 24, 72])]
            if draw.random() < 0.6:
                self.caught_up.append(gap)
            else:
                self.unknown.update(gap)
        start = self._local(draw.choice(self.hours[48 : 28 * 24])).replace(minute=0)
        start = start.replace(hour=0, fold=0) if draw.random() < 0.5 else start
        end = self._local(start.timestamp() + draw.choice([1, 3, 9, 60]) * DAY).replace(minute=0)
        self.asked = Range(start.timestamp(), min(end.timestamp(), self.hours.stop))

    def _local(self, time):
        return datetime.fromtimestamp(time, self.zone)

    def _usual(self, time):
        standard_time = (time + self._local(self.hours[0]).utcoffset().total_seconds()) % DAY / HOUR
        return float(8 <= standard_time < 17) if self.solar else 0.7 + 0.3 * (standard_time > 17)

    def rows(self):
        owed = 0
        for hour in self.hours:
            owed += 0 if hour in self.unknown else self.used[hour]
            away = hour in self.unknown or any(hour in gap for gap in self.caught_up)
            if self.used[hour] and not away:
                yield Row(hour * 1000, owed)
                owed = 0

    def periods(self):
        hours = defaultdict(list)
        for hour in self.hours:
            if self.asked.start <= hour < self.asked.end:
                hours[PERIOD_OF[self.period](self._local(hour))].append(hour)
        return list(hours.values())


@pytest.mark.parametrize(
    "seeds", [range(start, start + 50) for start in range(0, 200, 50)], ids=str
)
def test_a_period_is_complete_just_when_its_figure_is_what_was_used(seeds):
    verdicts = []
    for seed in seeds:
        case = Case(seed)
        question = Question(Clock(case.zone.key), case.asked, case.period, case.hours.stop)
        start, end = question.window
        rows = [row for row in case.rows() if start <= row.start / 1000 < end]
        coverage, figures = summarise(rows, question, Kind(is_meter=True))
        coverage.set_beginning(next(case.rows()).start / 1000)
        reported = {row.start / 1000: row.change for row in rows}
        for hours, period in zip(case.periods(), question.periods(0), strict=True):
            figure, complete = (
                coverage.figure(period, figures, question),
                not coverage.lacks_in(period),
            )
            recorded = sum(reported.get(hour, 0) for hour in hours)
            assert (figure.change or 0) == pytest.approx(recorded), seed
            is_right = recorded == pytest.approx(sum(case.used[hour] for hour in hours))
            # Inside a long gap, the night's nought is right, but is not known to be.
            if complete or any(case.used[hour] for hour in hours):
                assert complete == is_right, (seed, period)
            if not complete and recorded:
                assert figure.hours.end >= max(reported.keys() & hours), seed
            verdicts.append(complete)
        assert not coverage.spikes, seed
    assert {True, False} == set(verdicts)


MONDAY = int(datetime(2025, 6, 2, tzinfo=UTC).timestamp())


def peak(hour):
    """Hours count from a Monday's midnight."""
    return float(7 <= hour % 24 < 23 and hour // 24 % 7 < 5)


def off_peak(hour):
    return 1 - peak(hour)


def heating(hour):
    return (0.4 + hour % 5 / 10) * (hour % 24 in (6, 7, 8, 17, 18, 19, 20))


def coarse(hour):
    return float(random.Random(hour).random() < 0.35)


def incomplete_days(changes, days, now=40 * 24, imported=True, zone="UTC"):
    """`changes` has the rows by their hour, and `days` is the range."""
    first = datetime(2025, 6, 2, tzinfo=ZoneInfo(zone)).timestamp()
    asked = Range(first + days.start * DAY, min(first + days.stop * DAY, MONDAY + now * HOUR))
    question = Question(Clock(zone), asked, "day", MONDAY + now * HOUR)
    rows = [Row((MONDAY + hour * HOUR) * 1000, change) for hour, change in changes.items()]
    start, end = question.window
    rows = [row for row in rows if start <= row.start / 1000 < end]
    coverage, _ = summarise(rows, question, Kind(is_meter=True, imported=imported))
    return [
        day
        for day, period in zip(days, question.periods(0), strict=True)
        if coverage.lacks_in(period)
    ]


@pytest.mark.parametrize("imported", [True, False])
@pytest.mark.parametrize("use", [peak, off_peak, heating])
def test_a_meter_without_rows_in_its_idle_hours_lacks_only_what_is_late(use, imported):
    changes = {hour: use(hour) for hour in range(38 * 24 + 12) if use(hour)}
    assert incomplete_days(changes, range(10, 39), 38 * 24 + 12, imported) == []
    assert incomplete_days(changes, range(10, 40), 40 * 24, imported) == [38, 39]


@pytest.mark.parametrize(("use", "imported"), [(peak, True), (peak, False), (coarse, True)])
def test_lost_days_are_noticed_in_a_meter_that_is_often_idle(use, imported):
    changes = {hour: use(hour) for hour in range(40 * 24) if hour // 24 not in (15, 16)}
    assert incomplete_days(changes, range(10, 30), imported=imported) == [15, 16]


@pytest.mark.parametrize("use", [lambda _: 1, heating, coarse])
@pytest.mark.parametrize(("frozen", "days"), [(2, range(10, 30)), (10, range(20, 30))])
def test_a_frozen_sensor_is_noticed_however_long_it_stood(use, frozen, days):
    still = range((21 - frozen) * 24 + 7, 21 * 24 + 7)
    changes = {hour: use(hour) * (hour not in still) for hour in range(40 * 24)}
    changes[still.stop] += sum(map(use, still))
    assert incomplete_days(changes, days) == [day for day in days if 21 - frozen <= day <= 21]


def test_one_day_of_rows_tells_a_late_grid_from_panels_at_night():
    assert incomplete_days(dict.fromkeys(range(-2, 6), 1), range(1), 20) == [0]
    assert incomplete_days(dict.fromkeys(range(8, 16), 0.6), range(1, 2), 28) == []


def test_idle_days_before_a_gap_stay_complete_when_the_meter_catches_up():
    away = range(15 * 24, 29 * 24)
    washes = {hour: float(hour % 96 in (10, 11)) for hour in range(40 * 24)}
    changes = {hour: change for hour, change in washes.items() if hour not in away}
    changes[away.stop] += sum(washes[hour] for hour in away)
    assert incomplete_days(changes, range(10, 35), imported=False) == list(range(15, 30))


def washer(hour):
    return 0.9 * (hour % 61 == 10)


@pytest.mark.parametrize(
    ("use", "first", "last", "days"),
    [
        (lambda _: 1, 23, 24, [20, 21]),
        (lambda hour: 0.4 + 11 * (hour % 72 == 3), 8, 26, [20, 21]),  # With a car's charger
        (heating, 16, 30, [20, 21]),
        (off_peak, 9, 26, [20, 21]),  # A Sunday
        (peak, 0, 60, [21, 22]),  # It was idle on the Sunday anyway.
        (washer, 0, 170, list(range(18, 28))),  # From its last wash on
    ],
)
def test_a_lump_is_noticed_if_no_ordinary_hour_explains_it(use, first, last, days):
    still = range(20 * 24 + first, 20 * 24 + last + 1)
    changes = {hour: use(hour) * (hour not in still) for hour in range(40 * 24)}
    changes[still.stop] += sum(map(use, still))
    assert incomplete_days(changes, range(10, 30)) == days


@pytest.mark.parametrize("use", [peak, off_peak, heating, coarse, washer])
def test_a_holiday_is_no_frozen_sensor(use):
    changes = {hour: use(hour) * (hour // 24 not in range(15, 20)) for hour in range(40 * 24)}
    changes[20 * 24] += 1.5
    assert incomplete_days(changes, range(10, 30)) == []


@pytest.mark.parametrize("imported", [True, False])
def test_a_gap_on_a_saturday_matters_only_to_the_tariff_that_counts_then(imported):
    hours = [hour for hour in range(40 * 24) if hour not in range(19 * 24 + 9, 19 * 24 + 20)]
    with_noughts = {hour: peak(hour) for hour in hours}
    without = {hour: off_peak(hour) for hour in hours if off_peak(hour)}
    assert incomplete_days(with_noughts, range(10, 30), imported=imported) == []
    assert incomplete_days(without, range(10, 30), imported=imported) == [19]


def test_panels_are_late_after_a_dark_evening_where_days_begin_at_half_past():
    day = {2: 0.2, **dict.fromkeys(range(3, 10), 2), 10: 0.2, 11: 0.1}
    changes = {hour: day[hour % 24] for hour in range(37 * 24) if hour % 24 in day}
    assert incomplete_days(changes, range(35, 39), zone="Asia/Calcutta") == [37, 38]
