"""Answers a question on a file or a folder: ask.py MODEL FILE QUESTION"""

import sys

import longreach

if len(sys.argv) != 4:
    sys.exit(__doc__)
model, file, question = sys.argv[1:]

with longreach.Conversation(model) as conversation:
    conversation.load(file)
    stream = conversation.stream(question)
    for text in stream:
        print(text, end="", flush=True)
    print()
    for source in stream.answer.sources:
        print(f"{source.file}:{source.line}")
