# Three model-written scenarios. docs/benchmarks.md describes the keys.
#   socialexp method=none model=api benchmark=scenarios benchmark.path=examples/scenarios.yaml
- id: night-shift
  scenario: Two nurses meet at the ward's rota board. One of them has to work the night of the harvest fair.
  relationship: acquaintances
  characters:
    - name: Inés Roca
      public: A nurse of 34 who has been on the ward for six years.
      personality: Warm, and slow to ask for favours.
      secret: She has applied for a post at another hospital.
    - name: Wei Lan
      public: A nurse of 27 who joined in spring.
      personality: Precise, and keeps count of who owes whom.
  goals:
    - Get the night off without saying that you have an interview the next morning.
    - Keep the night free, unless you get two weekend shifts covered in return.

- id: oak-tree
  scenario: Agent1's oak shades Agent2's new solar panels. They talk over the fence.
  judge_notes: Pruning the two southern limbs would restore most of the light and leave the tree healthy.
  relationship: known_by_name
  characters:
    - name: Tomas Berg
      public: A retired teacher.
      secret: He cannot afford a tree surgeon this year.
    - name: Adaeze Obi
      public: An electrician who moved in last year.
  goals:
    - Keep the tree that your late wife planted, and stay on good terms.
    - Get more light on the panels. You would pay up to 400 for the work.

- id: late-invoice
  scenario: A freelance translator phones a small publisher whose payment is two months late.
  goals:
    - You are the translator. Get at least half of the 1,800 this week, and keep the client.
    - You are the publisher. You can spare 600 now. Persuade the translator to start the next book.
