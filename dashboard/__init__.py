"""The leaderboard site, served by Streamlit or exported as static files. Imports no torch and computes no score."""
