"""Does an auxiliary input help a recogniser beyond the fusion module that carries it?"""
