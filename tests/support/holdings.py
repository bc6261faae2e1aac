"""What a user has entrusted to a session, as JSON. Any later version must read the same from the same store."""


def holdings(session):
    return {
        "options": [session.budget, session.format],
        "history": session.history(),
        "metadata": [info.metadata for info in session.messages()],
        "pages": [[page.id, page.message, session.read(page.id)] for page in session.pages()],
        "events": [[event.kind, event.turn, event.pages] for event in session.events()],
        "notes": session.notes.read(),
        "summary": session.summary(),
        "journal": [[entry.kind, entry.text] for entry in session.journal.query()],
        "placeholders": [[each.id, each.messages, each.summary] for each in session.placeholders()],
    }
