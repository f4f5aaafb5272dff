# The papers' models, data and sizes, as each method's file states them.
