"""What is this knob, and what does this file say?"""
