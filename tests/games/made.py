"""Made-up dialogues, and data files in the two corpora's formats. None of it is from the corpora."""

import json

from socialexp.dialogue.state import Dialogue, Turn


def said(task, *texts):
    """Seats alternate from 0, unless a text comes as (seat, text)."""
    dialogue = Dialogue(task)
    for text in texts:
        seat, words = text if isinstance(text, tuple) else (dialogue.next_seat, text)
        dialogue = dialogue.add(Turn(seat, "speak", words))
    return dialogue


def figures(game, dialogue, seat=0):
    return {name: rating.score for name, rating in game.scores(dialogue, seat).items()}


def camper(high, medium, low, tag, satisfaction="Undecided", liking="Slightly like"):
    return {
        "value2issue": {"High": high, "Medium": medium, "Low": low},
        "value2reason": {level: f"{tag} reason,\n{level}." for level in ("High", "Medium", "Low")},
        "outcomes": {"points_scored": 0, "satisfaction": satisfaction, "opponent_likeness": liking},
    }


def casino_record(number):
    """Agent 2 opens, and values water, food, firewood. It ends with 23 points against 19."""

    def log(agent, text, *share):
        counts = dict(zip(("Food", "Water", "Firewood"), map(str, share), strict=False))
        return {"id": f"mturk_agent_{agent}", "text": text, "task_data": {"issue2youget": counts}}

    return {
        "dialogue_id": number,
        "chat_logs": [
            *(log(2, "Good day."), log(1, "Submit-Deal", 3, 3, 3), log(2, "Reject-Deal")),
            *(log(2, "Submit-Deal", 2, 3, 0), log(1, "Accept-Deal")),
        ],
        "participant_info": {
            "mturk_agent_1": camper("Firewood", "Food", "Water", f"LATER{number}"),
            "mturk_agent_2": camper("Water", "Food", "Firewood", f"OPENER{number}", "Extremely satisfied"),
        },
    }


def deal_line(books, tagged=True):
    """The opener takes the books, worth 4 a piece to them, and the other the hat and the ball."""
    own, other = f"{books} 4 1 1 1 1", f"{books} 0 1 7 1 3"
    talk = "YOU: the books for me <eos> THEM: fine by me <eos> YOU: <selection>"
    share = f"item0={books} item1=0 item2=0"
    if not tagged:
        return f"{own} {talk} {share} <eos> reward=8 agree {other}"
    return (
        f"<input> {own} </input> <dialogue> {talk} </dialogue> <output> {share} item0=0 item1=1 item2=1 "
        f"</output> <partner_input> {other} </partner_input>"
    )


def write_corpora(folder):
    files = {
        "casino/casino_train.json": json.dumps([casino_record(1), casino_record(2)]),
        "casino/casino_valid.json": json.dumps([casino_record(3)]),
        "casino/casino_test.json": json.dumps([casino_record(4), casino_record(5)]),
        "dealornodeal/data.txt": "\n".join(deal_line(books, tagged=False) for books in (1, 2, 3, 4)),
        "dealornodeal/val.txt": deal_line(3),
        "dealornodeal/test.txt": deal_line(2),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
