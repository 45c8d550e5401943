def review(*a,**k): return ""
