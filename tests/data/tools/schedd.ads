Name = "ap2.example.org"
Machine = "ap2.example.org"
MyType = "Scheduler"
TotalRunningJobs = 3
TotalIdleJobs = 0
TotalHeldJobs = 1

Name = "submit.example.org"
Machine = "submit.example.org"
MyType = "Scheduler"
TotalRunningJobs = 3
TotalIdleJobs = 1200
TotalHeldJobs = 1

