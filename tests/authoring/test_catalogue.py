def test_the_listing_has_packages_and_a_plugin_its_options(fscil):
    listed = {(entry["kind"], entry["name"]): entry for entry in fscil("plugins", "--json").json}
    assert all(entry["summary"] and not entry["error"] for entry in listed.values())
    assert listed["classifier", "simpleshot"]["package"] == "fscil-simpleshot"
    shown = fscil("plugins", "alice").out
    assert all(text in shown for text in ("Peng et al.", "margin", "0.4", "alice (preset", "On cifar100"))
    assert fscil("plugins", "alise").refused("Did you mean 'alice'?")
