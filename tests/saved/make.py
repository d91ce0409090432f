"""Write the models and sweep folders of `cases.py`, with their answers, into the folder of the present format version.

A file that is there already is left as it is: later releases must open these very files.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from cases import cases, studies

import valuefit as vf
from valuefit.core.archive import FORMAT_VERSION, schema

FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"


def model_answers(name, case, noted):
    if (path := FOLDER / f"{name}.vf").exists():
        model = vf.load(path, **case.supplied)
    else:
        if isinstance(model := case.make(), vf.TetrisValueIteration):
            model._adopt(vf.problems.Tetris(5), model.features_.table.round(1))  # so that the file packs small
        model.save(path)
        noted = {"states": np.asarray(case.states).tolist(), "values": model.state_values(case.states).tolist()}
    if case.go_on and "later" not in noted:
        noted["later"] = case.go_on(model).state_values(noted["states"]).tolist()
    return noted


def forecaster_answers():
    wave = np.sin(np.arange(201) / 5)
    forecast = vf.recommend(vf.Transitions(state=wave[:-1], reward=wave[:-1], next_state=wave[1:]), discount=0.8)
    forecast.model.save(FOLDER / "forecaster.vf")
    given = {"states": wave[:4].tolist(), "signals": wave[:4].tolist()}
    return {"given": given, "values": forecast.model.predict(**given).ravel().tolist()}


def sweep_answers(name, study):
    """The folder has two seeds. The answers are for four."""
    vf.sweep(**study, seeds=2, out=FOLDER / name)
    for picture in (FOLDER / name).glob("*.png"):
        picture.unlink()
    return {"scores": vf.sweep(**study, seeds=4)["score"].to_list()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    shutil.copy(Path(schema.__file__).with_suffix(".toml"), FOLDER)
    index = FOLDER / "answers.json"
    answers = json.loads(index.read_text("utf-8")) if index.exists() else {}
    for name, case in cases().items():
        answers[name] = model_answers(name, case, answers.get(name))
    answers["forecaster"] = answers.get("forecaster") or forecaster_answers()
    for name, study in studies().items():
        answers[f"sweep-{name}"] = answers.get(f"sweep-{name}") or sweep_answers(f"sweep-{name}", study)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
    index.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
