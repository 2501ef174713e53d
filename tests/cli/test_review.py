import pandas as pd

from decursus import simulate_phenotypes


def test_two_rounds_of_review_lead_to_weighted_curves(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"n_labelled": 200, "n_features": 6, "mean_periods": 8, "onset": True}
    table = simulate_phenotypes(200, **settings).periods.to_frame()
    table.drop(columns="label").to_csv("periods.csv", index=False)
    onsets = table[table["label"] == 1].groupby("id")["period"].min()
    pd.DataFrame({"id": range(1, 201), "sex": ["f", "m"] * 100}).to_csv("people.csv", index=False)

    labels = []
    for name in ("sheets/review_1.csv", "sheets/review_2.csv"):
        draw = (
            "review periods.csv --out sheets -n 30 --onset --target target --strategy informative"
        )
        assert command(*draw.split(), *labels).status == 0
        sheet = pd.read_csv(name)
        sheet["onset"] = sheet["id"].map(onsets)
        sheet.assign(label=sheet["onset"].notna()).to_csv(name, index=False)
        filled = (tmp_path / name).read_bytes()
        assert "may hold a review" in command(*draw.split(), *labels).err
        assert (tmp_path / name).read_bytes() == filled
        labels += ["--labels", name]

    fit = "phenotype periods.csv --out out --by sex --draws 2"
    assert "need both" in command(*fit.split(), *labels).err
    done = command(*fit.split(), *labels, "--covariates", "people.csv")
    assert (done.status, done.err) == (0, "")
    assert "(60 labelled)" in done.out
    assert "recorded probabilities of review" in done.out
    assert round(pd.read_csv("out/weights.csv")["weight"].sum()) == 200
    assert pd.read_csv("out/curves.csv")["cumulative_incidence_low"][:5].notna().all()
    assert set(pd.read_csv("out/group_curves.csv")["group"]) == {"f", "m"}
    assert len(pd.read_csv("out/draws.csv")) == 400
    assert set(pd.read_csv("out/predicted_events.csv")["event"]) == {"onset"}
