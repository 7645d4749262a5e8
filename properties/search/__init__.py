"""The search for runs that break a property.

`machine` draws one example from the strategies of `pools`, `jobs` and `moves`, and plays it on a live pool.
`examples` makes each example a pure function of a seed and a number, `shrinking` reduces one that fails, and
`campaign` spreads both over `workers` and keeps its `findings` in a `record`. `exhaustive` lists examples in
place of drawing them. `reach` counts what an example reached, and `steering` aims later ones at the rest.
"""
