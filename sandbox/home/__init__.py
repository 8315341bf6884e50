"""A sandbox's home folder, which is *fresh* for one run or *kept* until `sbx rm`.

Before each start the launcher collects what must change there in a `HomeDraft`. A sandbox may have left anything in a
kept home, so every access goes through a `ConfinedFolder`, which follows no link.
"""
