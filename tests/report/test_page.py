"""report.html in Chromium."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from socialexp.evaluation.questions_suite import pooled_rows
from socialexp.io.files import load_jsonl
from socialexp.report.crossplay import Matrix, Meeting
from socialexp.report.write import write_report
from tests.optional import lacking
from tests.report.folders import MARKUP, answer, credited, episode, make_run, question_run


@pytest.fixture(scope="module")
def chromium(request):
    """After the sweep, which cannot run inside the event loop that Playwright keeps open."""
    if not (program := shutil.which("chromium")):
        lacking("These tests need Chromium: apt-get install chromium")
    request.getfixturevalue("trained_sweep")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(chromium, tmp_path):
    """Opens the report of some folders, which must raise no error and load no other file."""
    page, problems = chromium.new_page(offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: "/report.html" in request.url or problems.append(request.url))

    def open_report(*folders, **options):
        page.goto(write_report(folders, tmp_path / "out", **options).page.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []


def interval(mean):
    return {"mean": mean, "low": mean - 0.1, "high": mean + 0.1}


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")


def cells(page, within):
    """The text of each table row's cells, by the row's heading."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return {name: rest for name, *rest in page.locator(f"{within} tbody tr").evaluate_all(script)}


def titles(page):
    return page.locator(".entry span").all_inner_texts()


def copied(page, button):
    """Press a button, and return what pasting then gives."""
    page.click(button)
    page.evaluate("document.body.prepend(Object.assign(document.createElement('textarea'), {id: 'paste'}))")
    page.press("#paste", "Control+V")
    return page.locator("#paste").evaluate("area => (area.remove(), area.value)")


def two_models(folder, count=6):
    """Each model's scores are the other's reversed, and the second was also evaluated before RL."""

    def played(name, sign):
        return [
            episode(i, (sign * i) % 11, f"{name} offers {i}.", reason=f"Reason {i}.") for i in range(count)
        ]

    make_run(folder / "a", rows=played("Alpha", 1), model="alpha")
    before = {
        "results": {"before": {"metrics": {}}},
        "files": {"before/episodes.jsonl": played("Untrained", 0)},
    }
    make_run(folder / "b", rows=played("Beta", -1), model="beta & #2", **before)
    return folder


def test_900_episodes_are_all_there_to_filter_but_few_are_drawn(tmp_path, opened):
    goals = [None if index % 100 == 0 else index % 11 for index in range(900)]
    rows = [episode(i, goal, f"Offer #{i}: " + "and so on " * 20, turns=20) for i, goal in enumerate(goals)]
    page = opened(make_run(tmp_path / "run", rows=rows))

    def listed():
        return page.locator("#list .score").all_inner_texts()

    assert page.inner_text("#count").startswith("900 of 900.") and len(listed()) == 100
    assert page.locator("*").count() < 1000
    page.click("#list .more")
    assert len(listed()) == 200

    page.fill("#lowest", "7")
    page.fill("#highest", "7")
    assert listed() == ["7"] * goals.count(7)
    page.fill("#highest", "")
    page.select_option("#order", label="Best first")
    assert listed()[: goals.count(10) + 1] == ["10"] * goals.count(10) + ["9"]
    page.select_option("#outcome", label="Failed only (9)")
    assert "Nothing matches" in page.inner_text("#item")
    page.fill("#lowest", "")
    assert listed() == ["failed"] * 9 and "Failed: judge: no reply" in page.inner_text("#item")
    page.select_option("#outcome", "scored")
    page.fill("#search", "  offer #899: and  ")
    assert listed() == [str(goals[899])] and "Sale 899." in page.inner_text("#item")


def test_markup_stays_text_wherever_it_stands(tmp_path, opened):
    text = f"{MARKUP} <!-- <script> {{{{ 7 * 7 }}}}"
    curves = [{"stage": text, "step": 1, "metrics": {text: 1.0}}]
    rows = [episode(0, 5, text, text, reason=text)]
    run = make_run(
        tmp_path / "run", rows=rows, model=text, results={"notes": [text]}, files={"curves.jsonl": curves}
    )
    page = opened(run)
    for place in (".said", ".strategy", ".reason", ".notes li", ".chart figcaption", "header .caption"):
        assert text in page.locator(place).first.inner_text()
    assert page.locator("img").count() == 0 and page.title() == "savoir on bargain"


def test_utterances_are_coloured_by_their_credit(tmp_path, opened):
    page = opened(make_run(tmp_path / "run", files={"credit.jsonl": [credited(0, (0.8, 0.2, -0.4))]}))
    script = """turns => turns.map(turn => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.fillStyle = getComputedStyle(turn).backgroundColor;
        pen.fillRect(0, 0, 1, 1);
        const [red, green] = pen.getImageData(0, 0, 1, 1).data;
        return green - red;
    })"""
    much, little, negative = page.locator(".turn.own").evaluate_all(script)
    assert much > little > 0 > negative
    assert page.locator(".credit").first.inner_text() == "credit +0.80 ± 0.05 · reward 9.0"


def test_curves_gate_share_and_analyses(tmp_path, opened):
    steps = enumerate(((0.2, 1.0), (0.6, 0.5), (0.4, 0.0), (0.8, 0.0)), 1)
    curves = [
        {"stage": "rl", "step": s, "metrics": {"reward/goal": r, "gate/goal": g}} for s, (r, g) in steps
    ]
    results = {"analyses": {"stage_accuracy": {"encode": interval(0.775)}, "own": 3}}
    page = opened(make_run(tmp_path / "run", files={"curves.jsonl": curves}, results=results))
    assert page.locator(".chart figcaption").all_inner_texts() == ["reward/goal", "gate/goal"]
    drawn = "line => [...line.points].slice(1).map(({x, y}) => [Math.round(x), y])"
    assert page.locator("polyline").last.evaluate(drawn) == [[0, 0], [33, 50], [67, 100], [100, 100]]
    assert page.inner_text(".gates b") == "38%"
    assert "0.775 [0.675, 0.875]" in page.inner_text("#analyses")


def test_curves_are_drawn_against_what_training_has_used(tmp_path, opened):
    curves = [{"stage": "rl", "step": step, "metrics": {"reward": step / 10}} for step in (1, 2)]
    for name, episodes in (("a", [0, 200]), ("b", [300, 500])):
        spans = [{"stage": "rl", "steps": [0, 2], "episodes": episodes, "tokens": [0, 9], "dollars": [0, 0]}]
        make_run(
            tmp_path / "runs" / name, method=name, files={"curves.jsonl": curves}, results={"spans": spans}
        )
    page = opened(tmp_path / "runs")

    def against(axis):
        page.select_option("#axis", axis)
        places = page.locator("polyline").evaluate_all(
            "all => all.map(l => [...l.points].slice(1).map(p => p.x))"
        )
        return places, page.text_content(".chart .to")

    assert against("episodes") == ([[0, 25], [75, 100]], "500 episodes")
    page.locator(".chart > svg").press("ArrowLeft")
    assert page.inner_text(".values").split() == ["400", "episodes", "\N{EN DASH}", "0.1"]
    assert against("dollars") == ([[0, 100], [0, 100]], "step 2")


def test_a_cell_of_the_heat_map_leads_to_its_transcripts(chromium, tmp_path):
    def meeting(agent, partner):
        seeds = {"agent_seed": 0, "partner_seed": 1}
        rows = [episode(at, 8 if agent == partner else 2, f"{agent} to {partner}") | seeds for at in range(4)]
        return Meeting.of([rows], {}, 3)

    rows = ["clone", MARKUP]
    Matrix("bargain", rows, {(a, b): meeting(a, b) for a in rows for b in rows}).write(tmp_path)
    with chromium.new_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        heat = page.locator(".heat tbody td").evaluate_all(
            "all => all.map(td => +td.style.getPropertyValue('--heat'))"
        )
        assert heat == [1, 0, 0, 1]
        page.locator(".heat a").nth(1).click()
        assert page.locator(".said").first.inner_text() == f"clone to {MARKUP}"
        assert page.inner_text("#count").startswith("3 of 3, a sample of the 4")
        assert page.title() == "Cross-play on bargain"


def test_each_judge_has_its_calibration_or_is_said_to_have_none(tmp_path, opened):
    goal = {"correlation": interval(0.5), "one_person": None, "people": interval(0.7), "bias": interval(1.5)}
    calibration = {"episodes": 30, "dimensions": {"goal": goal}}
    make_run(tmp_path / "runs/0", protocol={"judge": "known"}, results={"calibration": calibration})
    make_run(tmp_path / "runs/1", protocol={"judge": "unknown"})
    known, unknown = opened(tmp_path / "runs").locator("#judge .card").all_inner_texts()
    assert "30 episodes" in known and "+1.50 [+1.40, +1.60]" in known
    assert "There is no calibration" in unknown


def test_a_sweep_in_which_every_job_failed_still_has_a_page(tmp_path, opened):
    page = opened(make_run(tmp_path / "run", status="failed", error="Out of memory."))
    assert "failed: Out of memory." in page.inner_text("#results")


def test_the_page_shows_what_a_real_run_wrote_and_fits_a_phone(trained_sweep, opened):
    page = opened(trained_sweep)
    credit = load_jsonl(trained_sweep / "credit.jsonl")[0]["credit"]
    assert page.locator("#item .credit").count() == len(credit) > 0
    assert [name.partition(": ")[0] for name in page.locator("#source option").all_inner_texts()] == [
        *("training", "evaluation", "before RL")
    ]
    page.select_option("#source", index=1)
    played = load_jsonl(trained_sweep / "episodes.jsonl")[0]
    assert played["scores"][played["seats"][0]]["goal"]["reason"] in page.inner_text(".verdict")
    assert "Stage rl" in page.inner_text("#learning") and "Δ by RL" in page.inner_text("#results")
    assert "model in RL" in page.inner_text("#cost") and "free" in page.inner_text("#cost")
    page.set_viewport_size({"width": 390, "height": 700})
    page.select_option("#beside", "all")
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert cells(page, "#runs")["method.grpo.steps"] == ["2"]
    page.locator(".entry").last.click()
    assert 0 < page.locator("#item .title").bounding_box()["y"] < 350


def test_a_weak_category_leads_to_its_wrong_answers(tmp_path, opened):
    rows = [answer(i, "desire", [0, 0, 1]) for i in range(5)]
    rows += [answer(5, "false & belief", [1, 0, 1]), answer(6, "false & belief", [None, None, 0])]
    rows += [answer(7, "false & belief", [0, 0, 0], "Tom saw a heron."), answer(8, "desire", [1, 1, 1])]
    question_run(tmp_path / "runs/a", [answer(i, "desire", [0, 0, 0]) for i in range(9)], model="alpha")
    question_run(tmp_path / "runs/b", rows, model="beta")
    page = opened(tmp_path / "runs")
    page.click("text=accuracy by ability")
    found = cells(page, "details[open]")
    assert list(found) == ["false & belief", "desire"]
    assert found["false & belief"][1].startswith("0.333") and found["false & belief"][1].endswith(
        "n = 3 2 wrong"
    )
    for _ in range(2):
        page.click("text=2 wrong")
        page.wait_for_selector("#list:focus")
    assert titles(page) == ["Question 5?", "Question 6?"]
    assert page.inner_text("#category option:checked") == "ability: false & belief (3)"
    assert all(
        words in page.inner_text("#item") for words in ("Model: beta", "Asked 3 times", "Right answer: box")
    )
    page.select_option("#outcome", "unparsed")
    assert titles(page) == ["Question 6?"]
    page.select_option("#outcome", "all")
    page.select_option("#category", "")
    for words, count in {"HERON": 1, "belief": 3}.items():
        page.fill("#search", words)
        assert len(titles(page)) == count
    assert "1 unparsed" in page.inner_text(".results") and "Unparsed replies" in cells(page, "#results")


def test_a_suite_shows_each_sets_categories_and_plain_scores(tmp_path, opened):
    sets = {"one": [answer(0, "belief", [1]), answer(1, "belief", [0])], "two": [answer(0, "belief", [1])]}
    breakdowns = {"one ability": {"belief": {"accuracy": {"mean": 0.5, "low": 0.49, "high": 0.51}}}}
    protocol = {"sets": {name: {"votes": 1} for name in sets}}
    results = {"headline": "mean", "breakdowns": breakdowns}
    page = opened(
        make_run(tmp_path / "run", rows=pooled_rows(sets, "mean"), results=results, protocol=protocol)
    )
    assert page.locator("#list .score").all_inner_texts() == ["0", "1", "0"]
    assert cells(page, "#results")["two"][0].endswith("n = 1 1 wrong")
    page.click("text=accuracy by one ability")
    assert cells(page, "details[open]")["belief"] == ["0.500 [0.002, 0.998], n = 2 1 wrong"]
    page.click("details[open] a")
    page.wait_for_selector("#list:focus")
    assert len(titles(page)) == 1 and "one/q0" in page.inner_text("#item")


def test_one_task_stands_beside_other_rows_and_before_rl_and_has_a_link(tmp_path, opened):
    page = opened(two_models(tmp_path / "runs", 150))
    page.select_option("#source", label="evaluation: beta & #2")
    page.click("#list .more")
    page.click("text=Sale 120.")
    page.select_option("#beside", "all")
    link = copied(page, "#link")
    page.goto("about:blank")
    page.goto(link)
    panes = page.locator(".pane")
    assert [pane.locator(".said").first.inner_text() for pane in panes.all()] == [
        *("Beta offers 120.", "Alpha offers 120.", "Untrained offers 120.")
    ]
    assert len({pane.bounding_box()["y"] for pane in panes.all()}) == 1
    assert "Model: beta & #2, before RL. Tested as Ana. Partner: rules." in panes.last.inner_text()
    assert page.locator(".who").all_inner_texts()[:2] == ["Ana · tested", "Ben"]
    assert "Sale 120." in page.inner_text("[aria-selected=true]")
    before, after, _ = cells(page, "#results")["Goal: beta & #2"]
    assert before.startswith("0.00") and after.startswith(f"{sum(-i % 11 for i in range(150)) / 150:.2f}")
    page.goto(link.replace("e120", "e999"))
    page.wait_for_selector("text=does not hold the transcript")


def test_back_brings_the_list_that_the_controls_name(tmp_path, opened):
    page = opened(two_models(tmp_path / "runs"))
    page.select_option("#source", index=1)
    page.select_option("#order", label="Worst first")
    page.goto("about:blank")
    page.go_back()
    assert page.locator("#source :checked, #order :checked").all_inner_texts() == [
        *("evaluation: beta & #2", "Worst first")
    ]
    assert page.locator("#list .score").all_inner_texts() == ["0", "6", "7", "8", "9", "10"]
    for words, count in {"reason 4": 1, "ben": 6, "sell high": 6, "private thought": 6, "alpha": 0}.items():
        page.fill("#search", words)
        assert len(titles(page)) == count


def test_the_top_bar_keeps_the_view_and_a_sorted_list_opens_at_its_start(tmp_path, opened):
    page = opened(two_models(tmp_path / "runs", 150))
    page.select_option("#order", label="Worst first")
    page.click("text=Sale 12.")
    page.select_option("#source", index=1)
    assert page.inner_text("[aria-selected=true] .score") == "0"
    assert page.eval_on_selector("#list", "list => list.scrollTop") == 0

    def view():
        return page.locator("#source :checked, #order :checked").all_inner_texts()

    chosen = view()
    page.click("nav >> text=Results")
    page.reload()
    assert view() == chosen and 44 <= page.locator("#results h2").bounding_box()["y"] < 100
    page.goto("about:blank")
    page.go_back()
    assert view() == chosen
    page.go_back()
    page.wait_for_selector("#list:focus")
    assert view() == chosen


RULES = "You two divide a pool of items. Talk, then select.\nPool: "


def game(index, outcome, deal_before=False):
    """An episode of a game whose rules all share. Games 2n and 2n + 1 are repeats of one."""
    row = episode(index, 7 if outcome == "deal" else 0, turns=30) | {"outcome": outcome}
    row["task"]["scenario"] = f"{RULES}books={index // 2}"
    row["metrics"] |= (
        {"agreed": 1.0, "pareto": float(deal_before or index > 2)} if outcome == "deal" else {"agreed": 0.0}
    )
    return row


@pytest.fixture
def games(tmp_path):
    rows = [
        game(i, o) for i, o in enumerate(["shares do not fit", "turn limit", "deal", "deal", "deal", "deal"])
    ]
    attempt = {"text": "books=9", "invalid": "The pool has fewer."}
    rows[0]["turns"][0] |= {"rejected": [attempt]}
    rows[1]["turns"][1] |= {"cut_off": True}
    before = [game(i, "deal" if i < 4 else "turn limit", deal_before=True) for i in range(6)]
    config = {"benchmark": {"repeats": 2, "source": {"split": "validation"}}}
    run = {
        "config": config,
        "results": {"before": {"metrics": {}}},
        "files": {"before/episodes.jsonl": before},
    }
    make_run(tmp_path / "runs/a", rows=rows, model="nano", overrides=["+note=a b"], **run)
    make_run(tmp_path / "runs/b", rows=before, model="clone", config=config, overrides=["+note=a b"])
    return tmp_path / "runs"


def test_games_are_listed_by_what_differs_and_filtered_by_how_they_ended(games, opened):
    page = opened(games)
    assert titles(page)[:3] == ["Pool: books=0", "#2 Pool: books=0", "Pool: books=1"]
    page.select_option("#outcome", label="No deal (2)")
    assert page.locator(".entry small").all_inner_texts() == ["shares do not fit", "turn limit"]
    page.select_option("#outcome", label="With an invalid move (1)")
    assert page.inner_text(".rejected").split() == [
        "books=9",
        "Invalid",
        "move",
        "The",
        "pool",
        "has",
        "fewer.",
    ]
    page.select_option("#outcome", label="Ended: turn limit (1)")
    page.reload()
    assert all(words in page.inner_text("#item") for words in ("Ended: turn limit", "Cut off", RULES[:20]))


def test_the_page_names_the_best_row_and_says_what_its_figures_rest_on(games, opened):
    page = opened(games)
    assert page.inner_text(".lead") == "Best goal on bargain: nano ties with clone, so no row leads."
    assert "scale" not in page.inner_text("body > header")
    bold = "cells => cells.filter(one => getComputedStyle(one).fontWeight > 500).map(one => one.textContent)"
    assert page.locator(".results td span").evaluate_all(bold) == ["1.000"]
    before, after, change = cells(page, "#results")["Pareto: nano"]
    assert (before[:5], after[:5], change[:6]) == ("1.000", "0.750", "-0.500")
    assert change.endswith("on the 2 that have it both times")
    unfold(page)
    assert "games that were deals both times" in page.inner_text("#results")
    settings = " ".join(page.inner_text("#runs").split())
    assert all(
        words in settings
        for words in ("repeats 2", "source.split validation", "socialexp '+note=a b' seed=0")
    )


def is_in_sight(locator):
    """Whether it is on the screen, with nothing drawn over its corners."""
    return locator.evaluate("""one => {
        const { left, top, bottom } = one.getBoundingClientRect();
        return [top + 2, bottom - 2].every(y => one.contains(document.elementFromPoint(left + 2, y)));
    }""")


def test_names_and_the_chosen_entry_stay_in_sight(games, opened):
    page = opened(games)
    page.select_option("#beside", "all")
    page.locator("#reader").scroll_into_view_if_needed()
    page.eval_on_selector("#item", "item => item.scrollTop = 900")
    assert [is_in_sight(name) for name in page.locator(".pane > h3").all()] == [True] * 3

    page.set_viewport_size({"width": 390, "height": 700})
    for entry in (page.locator(".entry").first, page.locator(".entry").last):
        entry.click()
        assert is_in_sight(entry) and is_in_sight(page.locator("#item .title"))
    page.reload()
    assert is_in_sight(page.locator("[aria-selected=true]"))
    page.evaluate("scrollBy(0, 900)")
    assert is_in_sight(page.locator(".pane > h3").first)
    page.click("nav >> text=Results")
    assert (
        page.eval_on_selector("#results .scroll", "table => (table.scrollLeft = 999, table.scrollLeft)") > 100
    )
    assert is_in_sight(page.locator(".results tbody th").first)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_transcript_is_a_few_keys_away(tmp_path, opened):
    page = opened(two_models(tmp_path / "runs", 150))
    page.press("nav [href='#browser']", "Enter")
    for _ in range(7):
        page.keyboard.press("Tab")
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert "Sale 148." in page.inner_text("#item:focus")
    page.keyboard.press("Escape")
    for _ in range(5):
        page.keyboard.press("Tab")
    assert page.locator("#item:focus").count() == 1


def test_a_sample_holds_the_same_tasks_in_every_row_and_each_categorys_wrong_answers(tmp_path, opened):
    for model, missed in {"alpha": 7, "beta": 191}.items():
        rows = [
            answer(i, "rare" if i == missed else "usual", [int(i == missed or i % 2)]) for i in range(200)
        ]
        question_run(tmp_path / "runs" / model, rows, model=model)
    page = opened(tmp_path / "runs", transcripts=40)
    first = titles(page)
    page.select_option("#source", index=1)
    assert titles(page) == first and {"Question 7?", "Question 191?"} <= set(first)
    assert page.inner_text("#count").startswith("20 of 20, a sample of the 200")


def test_the_table_can_be_taken_away_and_text_stays_text(tmp_path, opened):
    make_run(tmp_path / "runs/a", model="plain")
    make_run(tmp_path / "runs/b", [1, 2, 3, 4], model=f"={MARKUP}\t=1+1\n@é")
    page = opened(tmp_path / "runs")
    for name in ("table.csv", "table.md", "table.tex"):
        with page.expect_download() as download:
            page.click(f"button:text-is('{name}')")
        assert download.value.suggested_filename == name
        assert Path(download.value.path()).read_bytes() == (tmp_path / "out" / name).read_bytes()
    assert copied(page, "[data-copy=tex]") == (tmp_path / "out/table.tex").read_text()
    pasted = copied(page, "[data-copy=tsv]")
    _, hostile = csv.DictReader(io.StringIO(pasted), delimiter="\t")
    assert (hostile["row"], hostile["difference"]) == (f"'={MARKUP} =1+1 @é", "-3.0")
    assert len({line.count("\t") for line in pasted.splitlines()}) == 1


def test_a_curve_shows_its_values_and_its_meaning(tmp_path, opened):
    curves = [
        {"stage": "rl", "step": s, "metrics": {"signal": v}} for s, v in enumerate((0.25, 0.5, 0.875), 1)
    ]
    page = opened(make_run(tmp_path / "run", files={"curves.jsonl": curves}))

    def values():
        return " ".join(page.inner_text(".values").split())

    assert values() == "At the end 0.875" and "rewards differed" in page.inner_text(".chart")
    page.press(".chart > svg", "ArrowLeft")
    assert values() == "Step 2 0.5"
    page.hover(".chart > svg", position={"x": 5, "y": 5})
    assert values() == "Step 1 0.25"


def test_settings_that_differ_stand_apart_and_hold_no_secret(tmp_path, opened):
    for name, kl in {"a": 0.04, "b": 0.1}.items():
        model = {"extra_body": {"api_key": "hidden-key"}, "base_url": "http://me:hidden-word@localhost"}
        config = {"method": {"grpo": {"kl": kl, "steps": 50}}, "model": model}
        make_run(tmp_path / "runs" / name, method=name, config=config)
    page = opened(tmp_path / "runs")
    assert cells(page, "details:has-text('Settings that differ')")["method.grpo.kl"] == ["0.04", "0.1"]
    assert cells(page, "details:has-text('all rows share')")["method.grpo.steps"] == ["50"]
    assert "hidden-" not in page.content()


def test_the_first_releases_run_has_every_section(opened):
    page = opened(Path(__file__).parents[1] / "fixtures/format_1/run")
    assert cells(page, "#learning")["savoir"] == ["6", "2", "1.00", "248.90", "26.50"]
    assert cells(page, "#runs")["method.reward_model.learning_rate"] == ["0.3"]
    page.select_option("#source", index=1)
    page.select_option("#beside", "all")
    assert page.locator(".pane:has(.turn)").count() == 2
