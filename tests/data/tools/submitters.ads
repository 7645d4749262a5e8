Name = "alice@example.org"
Machine = "ap2.example.org"
MyType = "Submitter"
RunningJobs = 3
IdleJobs = 0
HeldJobs = 1

Name = "alice@example.org"
Machine = "submit.example.org"
MyType = "Submitter"
RunningJobs = 3
IdleJobs = 1200
HeldJobs = 1

Name = "bob@example.org"
Machine = "submit.example.org"
MyType = "Submitter"
RunningJobs = 3
IdleJobs = 4
HeldJobs = 1

