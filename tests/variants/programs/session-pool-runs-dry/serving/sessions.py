from queue import SimpleQueue as Shelf


class Sessions:
    def __init__(self, size):
        self.shelf = Shelf()
        for number in range(size):
            self.shelf.put({"id": number})

    def score(self, text):
        session = self.shelf.get()
        try:
            value = 1 / len(text)
        except ZeroDivisionError:
            return None
        self.shelf.put(session)
        return value
