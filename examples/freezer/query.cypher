MATCH (f:Freezer)
WHERE drasi.trueFor(f.celsius > -15, duration({seconds: 2}))
RETURN f.id AS freezerId, f.celsius AS celsius
