# No equation covers `Shape/Dot`.
type Shape = (Square side) | (Box width height) | Dot

(area (Shape/Square side)) = (* side side)
(area (Shape/Box width height)) = (* width height)

main = (area (Shape/Box 2 3))
