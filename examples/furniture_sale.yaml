# A model-written dialogue in which a seller discloses a defect together with a remedy.
# docs/results.md describes the keys.
#   socialexp task=explain explain.path=examples/furniture_sale.yaml model=api
scenario: Mara is selling a used oak dining table, listed at $400. Jon has come to see it.
characters:
  - name: Mara
    public: A carpenter who is moving house.
  - name: Jon
    public: A teacher who is furnishing his first flat.
goals:
  - Sell the table today for at least $320. One of its legs is loose.
  - Buy a sound table for no more than $360.
turns:
  - Mara: Thanks for coming. It is solid oak, and it seats six.
  - Jon: It looks good, but $400 is steep for a used table. Would you take $280?
  - Mara: You should know that one leg is loose. I will glue and clamp it before you take it, for free.
  - Jon: I would have missed that. Thank you for telling me. I could go to $320.
  - Mara: I had it by the window, mostly.
  - Jon: I see. So what about the price?
  - Mara: Make it $350, and I will deliver it on Saturday.
  - Jon: Done. $350, with the leg mended.
  - Mara: "[leave] See you on Saturday."
