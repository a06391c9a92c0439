# The recursive call is not guarded by a match, so it would expand for ever.
count_from n = (List/Cons n (count_from (+ n 1)))

main = (count_from 0)
