def preload():
    from tokenizer_zoo import TABLE

    TABLE["en"] = 1
